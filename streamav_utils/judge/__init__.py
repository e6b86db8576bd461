"""The judge: a multimodal model that is asked a question about some clips, and gives a checked verdict."""
