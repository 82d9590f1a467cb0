"""Video that arrives as it is read: from a pipe, a camera, or an address that the user names."""
