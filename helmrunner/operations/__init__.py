"""The operations behind the commands and the server's routes. They print nothing."""
