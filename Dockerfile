FROM python:3.11-slim AS build
# Optional parts, such as: --build-arg EXTRAS=local,semantic
ARG EXTRAS=""
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY runtime runtime
COPY channels channels
COPY bots bots
COPY skills skills
# uv comes along for the MCP servers that start with uvx.
RUN python -m venv /opt/botyard && /opt/botyard/bin/pip install --no-cache-dir ".${EXTRAS:+[$EXTRAS]}" uv

FROM python:3.11-slim
# For the shell tool.
RUN apt-get update && apt-get install -y --no-install-recommends bubblewrap \
    && rm -r /var/lib/apt/lists/*
RUN useradd --create-home --uid 1000 botyard && install -d -o botyard -m 700 /data
COPY --from=build /opt/botyard /opt/botyard
WORKDIR /project
COPY --chown=botyard bots bots
COPY --chown=botyard skills skills
# The brackets let the file be absent.
COPY --chown=botyard hooks.p[y] ./
ENV PATH=/opt/botyard/bin:$PATH
ENV BOTYARD_HOME=/data
ENV BOTYARD_HOST=0.0.0.0
ENV BOTYARD_PORT=8700
USER 1000
VOLUME /data
EXPOSE 8700
ENTRYPOINT ["botyard"]
CMD ["run"]
