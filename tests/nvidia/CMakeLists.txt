add_custom_target(stand-in)
