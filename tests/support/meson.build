test_libpq = dependency('libpq')
test_support = declare_dependency(
  link_with: static_library('test_support', 'support.c', 'backends.c', 'postgres.c',
    dependencies: [relive_internal, cmocka, test_libpq],
  ),
  dependencies: [relive_internal, cmocka, test_libpq],
)

# Before a command, these arguments of Python's run it beside a server of its own.
beside_postgres = files('postgres.py')
