subdir('counter')
subdir('bank')
subdir('kernel')
subdir('pipeline')
