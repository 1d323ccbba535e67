test_support_sources = files('support.c', 'backends.c')
if libpq.found()
  test_support_sources += files('postgres.c')
endif
test_support = declare_dependency(
  link_with: static_library('test_support', test_support_sources,
    dependencies: [relive_internal, cmocka],
  ),
  dependencies: [relive_internal, cmocka],
)

# Before a command, these arguments of Python's run it beside a server of its own.
beside_postgres = files('postgres.py')
