"""Each file format has a reader here, which turns a stream of bytes into chunks of untyped columns."""
