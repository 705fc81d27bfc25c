"""The HTTP API. It checks fields and stores jobs; it decodes no scan and imports no engine."""
