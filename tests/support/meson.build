test_support = declare_dependency(
  link_with: static_library('test_support', 'support.c', 'backends.c', dependencies: [relive_internal, cmocka]),
  dependencies: [relive_internal, cmocka],
)
