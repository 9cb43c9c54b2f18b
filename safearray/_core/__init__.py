"""The one path of every call: bind its arguments, find its plan, run that, commit its history."""
