sources += files('letter.c')
