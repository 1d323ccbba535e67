/* Payloads going in, and messages coming out. Room: base.
 *
 * Every call that takes a payload takes `&x.base`, where x is a protobuf-c message or a
 * relive_raw. The call encodes it before it returns, so x can live on the stack:
 *
 *     relive_raw note = relive_json("note", "{\"text\":\"hello\"}");
 *     relive_persist(turn, &note.base);
 */
#ifndef RELIVE_MESSAGE_H
#define RELIVE_MESSAGE_H

#include <protobuf-c/protobuf-c.h>
#include <relive/api.h>

RELIVE_BEGIN_DECLARATIONS

/* How a payload's bytes are to be read. */
typedef enum relive_encoding {
    RELIVE_BYTES = 1,
    RELIVE_JSON = 2,
    RELIVE_PROTOBUF = 3,
} relive_encoding;

/* A payload that is already encoded. Make one with the functions below; it borrows what they get.
 * `base` only marks it as raw: never hand it to protobuf-c. */
typedef struct relive_raw {
    ProtobufCMessage base;
    const char *type;
    relive_encoding encoding;
    const void *data;
    size_t size;
    const ProtobufCMessageDescriptor *descriptor; /* of protobuf data, where it is known */
} relive_raw;

/* JSON text, which is checked when it is sent or stored, and kept byte for byte. */
RELIVE_API relive_raw relive_json(const char *type, const char *text);
/* Bytes that the library never looks into. */
RELIVE_API relive_raw relive_bytes(const char *type, const void *data, size_t size);
/* A protobuf message in its wire format. */
RELIVE_API relive_raw relive_packed(const ProtobufCMessageDescriptor *descriptor, const void *data,
                                    size_t size);

/* A command, event, reply or snapshot that the library lends. It, and all that the functions below
 * return for it, dies when the callback returns, the cursor moves or the answer is freed. Use it
 * from one thread at a time. Each function takes NULL, and then returns NULL, false or 0. */
typedef struct relive_message relive_message;

/* The decoded message if it is of this protobuf type and well formed, else NULL. */
RELIVE_API const void *relive_message_as(const relive_message *message,
                                         const ProtobufCMessageDescriptor *descriptor);
/* Whether its type has this name. */
RELIVE_API bool relive_message_is(const relive_message *message, const char *type);
/* For protobuf, the full name, such as "bank.Deposit". */
RELIVE_API const char *relive_message_type(const relive_message *message);
/* How its bytes are to be read. */
RELIVE_API relive_encoding relive_message_encoding(const relive_message *message);
/* The original bytes, at any alignment. `size` may be NULL. */
RELIVE_API const void *relive_message_data(const relive_message *message, size_t *size);
/* The same with a NUL after them; NULL if memory runs out. */
RELIVE_API const char *relive_message_text(const relive_message *message);
/* The message as a payload, to store it or pass it on unchanged. */
RELIVE_API relive_raw relive_message_raw(const relive_message *message);

RELIVE_END_DECLARATIONS
#endif
