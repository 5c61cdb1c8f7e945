"""Every setting is read here, once, and flows down as typed values."""
