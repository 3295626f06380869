"""The three kinds of array, each with its methods: `Array`, and its subclasses `ndarray` and `Tensor`."""
