"""Measures Steerline's speed, memory and precision. Run each module from the repository root."""

GPT2 = "openai-community/gpt2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
BART = "facebook/bart-large-cnn"
T5 = "google-t5/t5-small"
