"""Reading people's price files: source -> table -> times and prices -> checked bars."""
