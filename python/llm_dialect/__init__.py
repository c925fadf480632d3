"""Compiles language models with the llm dialect and runs them. The command is `llmc`."""
