"""The devices: each implements `protocol.Backend`, and knows no other and no register."""
