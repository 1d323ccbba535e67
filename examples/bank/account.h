/* The bank's one kind of actor. */
#ifndef BANK_ACCOUNT_H
#define BANK_ACCOUNT_H

#include <relive/relive.h>

extern const relive_kind bank_account;

#endif
