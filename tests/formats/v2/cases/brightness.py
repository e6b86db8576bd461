import streamav_utils


@streamav_utils.metric(direction="higher", range=(0, 1), fps=2)
def Lit(clip):
    """Share of frames that are lit."""
    return (clip.frames.mean(axis=(1, 2, 3)) > 20).mean()
