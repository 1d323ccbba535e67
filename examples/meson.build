subdir('counter')
subdir('bank')
subdir('kernel')
