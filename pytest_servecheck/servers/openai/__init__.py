"""Any running server of the OpenAI-style API."""
