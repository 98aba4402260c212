/* libmicrohttpd alone, polling as server/http does: it reads each body, drops it, and sends a fixed reply.
 * Listens on a free port of loopback, and prints its address. */
#include <arpa/inet.h>
#include <microhttpd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Called for the headers, for each piece of the body, and at its end. */
static enum MHD_Result on_request(void *reply, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *data, size_t *size,
                                  void **state) {
    (void)path;
    (void)method;
    (void)version;
    (void)data;
    if (*state && *size == 0)
        return MHD_queue_response(connection, MHD_HTTP_OK, reply);
    *state = reply;
    *size = 0;
    return MHD_YES;
}

int main(int count, char **arguments) {
    long threads = count == 3 ? strtol(arguments[1], NULL, 10) : 0;
    if (threads < 1) {
        fprintf(stderr, "usage: bare_http THREADS REPLY\n");
        return 2;
    }
    struct MHD_Response *reply =
        MHD_create_response_from_buffer(strlen(arguments[2]), arguments[2], MHD_RESPMEM_PERSISTENT);
    struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct MHD_Daemon *daemon = NULL;
    if (reply && MHD_add_response_header(reply, "Content-Type", "application/json") == MHD_YES)
        daemon = MHD_start_daemon(MHD_USE_EPOLL_INTERNAL_THREAD | MHD_USE_TURBO, 0, NULL, NULL, on_request,
                                  reply, MHD_OPTION_SOCK_ADDR, &loopback, MHD_OPTION_THREAD_POOL_SIZE,
                                  threads > 1 ? (unsigned)threads : 0U, MHD_OPTION_END);
    if (!daemon) {
        fprintf(stderr,
                "bare_http: libmicrohttpd did not start; check the limits on threads and open files\n");
        return 1;
    }
    printf("http://127.0.0.1:%d\n", MHD_get_daemon_info(daemon, MHD_DAEMON_INFO_BIND_PORT)->port);
    fflush(stdout);
    for (;;)
        pause();
}
