version: v2
lint:
  use:
    - STANDARD
  except:
    # Generate and StreamGenerate take the same request.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_REQUEST_STANDARD_NAME
    # As in Google's API guidelines, Create and Get return the resource, and Delete nothing.
    - RPC_RESPONSE_STANDARD_NAME
