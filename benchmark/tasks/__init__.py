"""What a method must deliver, and how that is scored and shown."""
