"""Who may reach a store, and what each caller may see: tokens, links and redaction."""
