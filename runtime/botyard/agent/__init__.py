"""The tool loop, and the context, guardrails and budgets around it."""
