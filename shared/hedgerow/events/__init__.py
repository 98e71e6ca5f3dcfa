"""Events: their columns, their JSON form, and the checks that admit them."""
