subdir('counter')
subdir('bank')
