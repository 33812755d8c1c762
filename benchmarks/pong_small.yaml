env:
  id: ALE/Pong-v5
  kwargs: {repeat_action_probability: 0, img_height: 42, img_width: 42}
policy: {encoder: small_cnn}
run: {max_secs: 40, picture_secs: null}
