"""Here and not in the installed metadata, which a submitted job does not bring along."""

VERSION = "0.2.0"
