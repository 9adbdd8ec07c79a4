/* Telling a service manager how the gateway is doing. */
#pragma once

/* Sends one line of systemd's notification protocol, where NOTIFY_SOCKET is set. */
void service_notify(const char *line);
