sources += files(
  'round.c',
  'rule.c',
  'trim.c',
)
