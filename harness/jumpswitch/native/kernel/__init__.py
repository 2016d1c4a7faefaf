"""Time kernel code on the host's CPU, with User-Mode Linux."""
