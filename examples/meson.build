subdir('counter')
subdir('bank')
subdir('cluster')
subdir('kernel')
subdir('pipeline')
subdir('orders')
subdir('jobs')
subdir('flows')
# Only the tests ask for a C++ compiler.
if get_option('tests')
  subdir('words')
endif
