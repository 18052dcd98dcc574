/* PortML's whole application API. Plugins include portml/provider.h instead. */
#ifndef PORTML_PORTML_H
#define PORTML_PORTML_H

#include <portml/builder.h>
#include <portml/command.h>
#include <portml/json.h>
#include <portml/report.h>
#include <portml/schema.h>
#include <portml/session.h>

#endif
