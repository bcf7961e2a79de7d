def send_together(client, requests):
    """Each from a thread of its own. The replies are in the requests' order."""
    pending = [client.send_in_background(request) for request in requests]
    return [each.result() for each in pending]
