"""The machines of a cluster. The launcher on the chief's host decides, and the others obey."""
