sources += files(
  'attempts.c',
  'channels.c',
  'letter.c',
  'listing.c',
  'news.c',
  'parked.c',
  'post.c',
  'receive.c',
  'send.c',
)
