"""Threads, memory, devices and signs of progress."""
