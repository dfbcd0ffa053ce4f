#include "wire/launch.h"

#include <string.h>
#include <sys/socket.h>

union rights {
    struct cmsghdr header;
    char space[CMSG_SPACE(LAUNCH_FDS_MAX * sizeof(int))];
};

struct launch_reply launch_ask(int fd, enum launch_request request)
{
    const uint8_t byte = (uint8_t)request;
    struct launch_reply reply;
    union rights rights;
    struct iovec payload = {&reply, sizeof(reply)};
    struct msghdr message = {.msg_iov = &payload,
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = sizeof(rights)};

    bool answered = send(fd, &byte, sizeof(byte), MSG_NOSIGNAL) == sizeof(byte) &&
                    TEMP_FAILURE_RETRY(recvmsg(fd, &message, MSG_CMSG_CLOEXEC)) == sizeof(reply);
    FOR_EACH(received, reply.fds)
        *received = -1;
    if (!answered)
        reply.result = error_set(&reply.error, -EPIPE, "the launcher does not answer");
    else if (CMSG_FIRSTHDR(&message))
        memcpy(reply.fds, CMSG_DATA(&rights.header), rights.header.cmsg_len - CMSG_LEN(0));
    if (reply.result >= 0 && reply.fds[0] < 0)
        reply.result =
            error_set(&reply.error, -EMFILE, "no descriptor is free for the launcher's reply");
    return reply;
}

int launch_receive(int fd)
{
    uint8_t byte;

    ssize_t length = recv(fd, &byte, sizeof(byte), MSG_TRUNC);
    if (length <= 0)
        return -EPIPE;
    return length == sizeof(byte) && byte < LAUNCH_REQUEST_COUNT ? byte : -EBADMSG;
}

void launch_answer(int fd, struct launch_reply *reply)
{
    union rights rights = {0};
    struct iovec payload = {reply, sizeof(*reply)};
    struct msghdr message = {.msg_iov = &payload, .msg_iovlen = 1};
    size_t size = 0;

    FOR_EACH(sent, reply->fds)
        size += reply->result >= 0 && *sent >= 0 ? sizeof(*sent) : 0;
    if (size > 0) {
        rights.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(&rights.header), reply->fds, size);
        message.msg_control = &rights;
        message.msg_controllen = CMSG_SPACE(size);
    }
    (void)sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    FOR_EACH(sent, reply->fds)
        cleanup_fd(sent);
}
