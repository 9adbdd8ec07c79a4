/* Events from the edge, each to its exchange. One that no honest edge sends closes the link. */
#pragma once

/* Takes `fd`. */
void dispatch_open_link(int fd);
