def scalings(history):
    return []
