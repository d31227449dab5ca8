"""The models being served: finding their files, loading them, and keeping them current."""
