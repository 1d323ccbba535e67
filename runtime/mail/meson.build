sources += files(
  'attempts.c',
  'await.c',
  'channels.c',
  'intake.c',
  'letter.c',
  'listing.c',
  'news.c',
  'orders.c',
  'parked.c',
  'post.c',
  'receive.c',
  'send.c',
)
