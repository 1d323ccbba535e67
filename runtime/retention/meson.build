sources += files(
  'expiry.c',
  'finish.c',
)
