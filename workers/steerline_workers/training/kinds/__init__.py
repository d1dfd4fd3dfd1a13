"""Each kind of training brings its module and its loss."""
