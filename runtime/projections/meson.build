sources += files(
  'batch.c',
  'elsewhere.c',
  'follower.c',
  'plan.c',
  'projections.c',
  'provenance.c',
  'stored.c',
  'window.c',
)
