"""One child: its manifest, whether it matches, what to do, and the requests for that.

Nothing here knows of a pass or a queue. `converge` is the way in: it asks `decision.decide`, and
carries out the answer. A child that exists first gets its `marks`, and then `apply` writes its
content.

**How a child is matched.** The server defaults and respells what we send, so values cannot be
compared. But in managedFields it records who owns each field, and it takes a field from us when
somebody changes it. So a child matches if it has the hash of this manifest, and we still own every
field of that manifest. A block of unset values, such as `emptyDir: {medium: ""}`, stays ours when
somebody removes it, so it must also exist. A Secret has no hash, and is compared by value.

**How fields are taken over.** An apply removes only the fields that we alone own. To remove another
writer's field, we first make it ours by a patch of managedFields, which changes no value. The next
apply then removes it, in the same request that sets ours.

For example, our manifest gives a container an image and a probe:

    we own     image, readinessProbe.tcpSocket

A person adds a variable. We still own all that the manifest names, so the child matches. We
remember what others own:

    we own     image, readinessProbe.tcpSocket
    they own   env[DEBUG]

Then, in one write, the person changes the image and adds a command:

    we own     readinessProbe.tcpSocket
    they own   env[DEBUG], image, command

The image is no longer ours, which is a drift. The command came with it, and the variable did not. A
dry run shows that the manifest is accepted without the command, so we take that over and apply.
The image is back, the command is gone, and the variable stays. After a restart we would not know
what came with the drift, and would put back only the image.

Fields are taken over only in the `spec` of the kinds whose traits allow it, and in three cases:
they came with a drift or a rollback, the server refuses them beside ours, or the parent's earlier
operator set them. Apart from that, we take from an adopted child only what the manifest names.
"""
