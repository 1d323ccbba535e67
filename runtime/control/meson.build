sources += files(
  'client.c',
  'compact.c',
  'link.c',
  'operation.c',
  'relay.c',
  'replies.c',
  'request.c',
  'sender.c',
  'server.c',
  'showing.c',
  'socket.c',
)
