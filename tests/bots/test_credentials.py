def test_secrets_are_gathered_from_wherever_they_are_configured(yard, load):
    yard.write(".env", "SHOP_PASSWORD=secret-01\nDATABASE_URL=postgres://app:secret%2F02@db/app\n")
    yard.bot(
        'secrets = ["secret-03"]',
        '[model]\nprovider = "openai"\nname = "m"\napi_key = "secret-04"',
        servers={
            "local": {
                "command": "crm",
                "args": ["--api-key", "secret-05", "--token=secret-06", "${ARG_TOKEN}"],
                "env": {"CRM_TOKEN": "secret-08", "CRM_LOGIN": "${LOGIN}"},
            },
            "remote": {
                "url": "https://crm.example/s/${SLUG}/mcp?team=bluebirds&api_key=secret-11",
                "headers": {"Authorization": "Bearer secret-12"},
            },
        },
    )
    yard.bot(name="other")
    project = load(
        ARG_TOKEN="secret-07",
        LOGIN="secret-09-f3a9",
        SLUG="secret-10-77c1",
        GROQ_API_KEY="secret-13",
        BOTYARD_REDIS_URL="redis://:secret-14@127.0.0.1/0",
    )
    assert project.secrets.values == {
        *(f"secret-{n:02}" for n in (1, 3, 4, 5, 6, 7, 8, 11, 12, 13, 14)),
        *("secret%2F02", "secret/02", "secret-09-f3a9", "secret-10-77c1", "Bearer secret-12"),
    }
    assert project.bots["other"].secrets.values == project.secrets.values


def test_harmless_values_are_not_blotted_out(yard, load):
    harmless = {
        "PORT": "808080",
        "BASE_URL": "https://crm.example/api?team=bluebirds",
        "DB": "/var/lib/crm/people",
        "FILE": "people-2026.sqlite3",
        "HOST": "crm.internal.example",
        "ZONE": "America/Los_Angeles",
        "STAGE": "production",
        "TOKEN_URL": "https://login.example/token",
        "TOKEN_FILE": "tokens-of-the-crm",
        "GOOGLE_APPLICATION_CREDENTIALS": "/etc/crm/account.json",
        "MAX_TOKENS": "100000",
    }
    yard.write(".env", "".join(f"{name}={value}\n" for name, value in harmless.items()))
    env = {name: f"${{{name}}}" for name in harmless}
    yard.bot(servers={"crm": {"command": "crm", "args": ["--name", "bluebirds"], "env": env}})
    assert load(BOTYARD_HOME="some-data-folder").secrets.values == set()
