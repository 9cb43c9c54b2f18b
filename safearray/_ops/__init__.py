"""Where stored pickles look for classes that have moved. Nothing else imports it."""
