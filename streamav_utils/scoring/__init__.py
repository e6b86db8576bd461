"""Planning, decoding once, computing and storing. It knows no benchmark."""
