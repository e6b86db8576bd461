"""The pairwise rating study: its page, and the ratings that come back."""
